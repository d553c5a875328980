// The import rules of `src`. They cover type imports and dynamic imports too.

const BASE = ['util', 'db', 'git', 'config'];
const AGENT_CORE = [...BASE, 'checkpoints', 'proxy-client', 'usage'];
const SERVICES = [...AGENT_CORE, 'inference', 'memory', 'proxy', 'agent', 'swarm', 'mcp', 'doctor'];

/** For each directory of `src`, the other directories that it may import. */
const ALLOWED_IMPORTS = {
  util: [],
  db: ['util'],
  git: ['util'],
  pdf: ['util'],
  config: ['util', 'db', 'git'],
  checkpoints: BASE,
  'proxy-client': ['util', 'config'],
  usage: ['util', 'db', 'config', 'proxy-client'],
  inference: ['util', 'db', 'config', 'proxy-client'],
  memory: ['util', 'db', 'config', 'inference'],
  proxy: ['util', 'pdf', 'config', 'proxy-client', 'usage', 'inference'],
  agent: [...AGENT_CORE, 'pdf'],
  swarm: [...AGENT_CORE, 'agent'],
  mcp: ['util', 'config', 'proxy-client', 'memory', 'agent', 'swarm'],
  doctor: [...AGENT_CORE, 'inference', 'memory', 'agent'],
  webview: [...AGENT_CORE, 'agent'],
  cli: SERVICES,
  extension: [...SERVICES, 'webview'],
};

/** For each package, a pattern for the only files that may import it. */
const PACKAGE_IMPORTERS = {
  vscode: '^src/extension/',
  undici: '^src/util/(http-client|undici-dispatcher)\\.ts$',
  birpc: '^src/util/ipc\\.ts$',
  unpdf: '^src/pdf/pdf-reader\\.entry\\.ts$',
  pg: '^src/db/postgres(-client)?\\.ts$',
  'pg-boss': '^src/swarm/',
  commander: '^src/cli/',
  preact: '^src/webview/',
  '@modelcontextprotocol/sdk': '^src/(agent/mcp/sdk-client|mcp/sdk)\\.ts$',
};

export default {
  allowed: [
    { from: {}, to: { pathNot: '^src/' } },
    ...Object.entries(ALLOWED_IMPORTS).map(([directory, imports]) => ({
      from: { path: `^src/${directory}/` },
      to: { path: `^src/(${[directory, ...imports].join('|')})/` },
    })),
  ],
  allowedSeverity: 'error',
  forbidden: [
    { name: 'no-circular', severity: 'error', from: {}, to: { circular: true } },
    ...Object.entries(PACKAGE_IMPORTERS).map(([name, importers]) => ({
      name: `restricted-package:${name}`,
      severity: 'error',
      from: { pathNot: importers },
      to: { path: [`^${name}(/|$)`, `^node_modules/${name}/`] },
    })),
  ],
  options: {
    tsPreCompilationDeps: true,
    doNotFollow: { path: 'node_modules' },
  },
};
