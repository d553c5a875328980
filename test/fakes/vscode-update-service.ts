// A fake of the service from which @vscode/test-electron downloads VS Code, reached through a local HTTPS proxy.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { startTlsTunnelProxy } from '../support/tls-tunnel.ts';

const HOSTNAME = 'update.code.visualstudio.com';
const ARCHIVE_PATH = '/archive.tar.gz';

/** An editor executable that prints its arguments. */
export const ECHO_SCRIPT = '#!/bin/sh\necho "$@"\n';

function createLinuxArchive() {
  const cwd = createTempDirectory({ 'VSCode/code': ECHO_SCRIPT, 'VSCode/bin/code': ECHO_SCRIPT });
  return execFileSync('tar', ['--mode=755', '-czf', '-', 'VSCode'], { cwd });
}

/** `env` routes a child process's downloads to the fake. With `isAvailable: false`, every connection is reset. */
export async function startFakeUpdateService({ isAvailable = true } = {}) {
  const archive = createLinuxArchive();
  const requestedPaths = [];
  const server = createServer(({ url, socket }, response) => {
    requestedPaths.push(url);
    if (!isAvailable) socket.destroy();
    else if (url.startsWith('/api/releases/')) response.end('["1.114.0"]');
    else if (url === ARCHIVE_PATH) response.end(archive);
    else response.writeHead(302, { location: `https://${HOSTNAME}${ARCHIVE_PATH}` }).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const proxy = await startTlsTunnelProxy(HOSTNAME, server.address().port);
  return {
    env: { npm_config_https_proxy: `http://127.0.0.1:${proxy.port}`, NODE_EXTRA_CA_CERTS: proxy.certificateFile },
    requestedPaths,
    close: () => server.close().closeAllConnections(),
  };
}
