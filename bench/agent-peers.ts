// How to run one headless task in each agent against a fake Anthropic server, and the shape of each one's tool calls.
import path from 'node:path';
import { createClaudeCodeEnvironment, getClaudeCodePath } from '../test/support/claude-code.ts';
import { cliPath } from '../test/support/cli.ts';
import { createTempDirectory } from '../test/support/temporary-directory.ts';
import { installNpmTool } from '../test/support/tool-cache.ts';

const MODEL = 'claude-sonnet-4-6';

const CLAUDE_CODE_TOOLS = {
  read: (file) => ({ name: 'Read', input: { file_path: file } }),
  edit: (file, before, after) => ({ name: 'Edit', input: { file_path: file, old_string: before, new_string: after } }),
  run: (command) => ({ name: 'Bash', input: { command } }),
};

/** Installs the peers on first use. Roundhouse is the first element. */
export function listAgents(task) {
  const claudeCodePath = getClaudeCodePath();
  const piPath = path.join(installNpmTool('@earendil-works/pi-coding-agent@1.12.0'), 'node_modules/.bin/pi');
  const opencodePackage = 'opencode-linux-x64';
  const opencodeDirectory = path.join(installNpmTool(`${opencodePackage}@1.19.6`), 'node_modules', opencodePackage);
  return [
    {
      name: 'Roundhouse',
      command: [process.execPath, cliPath, '--task', task],
      createEnvironment: (fake) => ({
        HOME: createTempDirectory(),
        ROUNDHOUSE_HOME: createTempDirectory(),
        ...fake.env,
      }),
      tools: CLAUDE_CODE_TOOLS,
    },
    {
      name: 'Claude Code',
      command: [claudeCodePath, '-p', task, '--permission-mode', 'acceptEdits', '--allowedTools', 'Bash'],
      createEnvironment: (fake) => ({
        ...createClaudeCodeEnvironment(),
        ANTHROPIC_BASE_URL: fake.url,
        ANTHROPIC_API_KEY: fake.key,
      }),
      tools: CLAUDE_CODE_TOOLS,
    },
    {
      name: 'pi',
      command: [process.execPath, piPath, '--provider', 'anthropic', '--model', MODEL, '-p', task],
      createEnvironment: (fake) => ({
        HOME: createTempDirectory({
          '.pi/agent/models.json': JSON.stringify({ providers: { anthropic: { baseUrl: fake.url } } }),
        }),
        ANTHROPIC_API_KEY: fake.key,
        PI_OFFLINE: '1',
      }),
      tools: {
        read: (file) => ({ name: 'read', input: { path: file } }),
        edit: (file, oldText, newText) => ({ name: 'edit', input: { path: file, edits: [{ oldText, newText }] } }),
        run: (command) => ({ name: 'bash', input: { command } }),
      },
    },
    {
      name: 'opencode',
      // Each run takes seconds.
      maxRoundCount: 3,
      command: [
        path.join(opencodeDirectory, 'bin/opencode'),
        'run',
        '--title',
        'Task',
        '-m',
        `anthropic/${MODEL}`,
        task,
      ],
      createEnvironment: (fake) => ({
        HOME: createTempDirectory(),
        ANTHROPIC_API_KEY: fake.key,
        OPENCODE_CONFIG_CONTENT: JSON.stringify({
          provider: { anthropic: { options: { baseURL: `${fake.url}/v1` } } },
        }),
        OPENCODE_DISABLE_AUTOUPDATE: '1',
        OPENCODE_DISABLE_MODELS_FETCH: '1',
        OPENCODE_DISABLE_DEFAULT_PLUGINS: '1',
        OPENCODE_DISABLE_LSP_DOWNLOAD: '1',
      }),
      tools: {
        read: (filePath) => ({ name: 'read', input: { filePath } }),
        edit: (filePath, oldString, newString) => ({ name: 'edit', input: { filePath, oldString, newString } }),
        run: (command) => ({ name: 'bash', input: { command, description: 'Copy the file' } }),
      },
    },
  ];
}
