import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';

async function startServer(requestListener) {
  const server = createServer(requestListener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const closeServer = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, close: closeServer };
}

/**
 * Starts a fake Hugging Face Hub for `models` ({id: {path: content}}), with the real one's responses:
 * 401 for an unknown model, a relative redirect for a small file, and a redirect to another origin for weights.
 * Set `hub.sendWeights(response, bytes)` to interrupt or corrupt a transfer, and `hub.token` to make every model private.
 */
export async function startFakeHub(models) {
  const hub = { requests: [], token: undefined, sendWeights: undefined, reportedSize: undefined, supportsRange: true };

  function resolveFile(request) {
    const [, id, file] = /^(?:\/cache)?\/(.+)\/resolve\/main\/(.+)$/.exec(request.url) ?? [];
    const content = models[id]?.[file];
    return { id, file, bytes: content === undefined ? undefined : Buffer.from(content) };
  }

  const storage = await startServer((request, response) => {
    const { file, bytes } = resolveFile(request);
    hub.requests.push({ server: 'storage', method: request.method, file, headers: request.headers });
    const offset = hub.supportsRange ? Number(/\d+/.exec(request.headers.range ?? '0')) : 0;
    response.writeHead(offset > 0 ? 206 : 200, {
      'content-length': bytes.length - offset,
      etag: `"${'f'.repeat(64)}"`,
    });
    if (hub.sendWeights) hub.sendWeights(response, bytes.subarray(offset));
    else response.end(bytes.subarray(offset));
  });

  const hubServer = await startServer((request, response) => {
    const { id, file, bytes } = resolveFile(request);
    hub.requests.push({ server: 'hub', method: request.method, file, headers: request.headers });
    const isAllowed = !hub.token || request.headers.authorization === `Bearer ${hub.token}`;
    if (!models[id] || !isAllowed) return response.writeHead(401).end();
    if (!bytes) return response.writeHead(404).end();
    if (file.includes('.onnx')) {
      const checksum = createHash('sha256').update(bytes).digest('hex');
      const linkedHeaders = { 'x-linked-size': hub.reportedSize ?? bytes.length, 'x-linked-etag': `"${checksum}"` };
      return response
        .writeHead(302, { location: storage.url + request.url, 'content-length': 0, ...linkedHeaders })
        .end();
    }
    if (!request.url.startsWith('/cache')) return response.writeHead(307, { location: `/cache${request.url}` }).end();
    const checksum = createHash('sha1').update(`blob ${bytes.length}\0`).update(bytes).digest('hex');
    response.writeHead(200, { 'content-length': bytes.length, etag: `W/"${checksum}"` }).end(bytes);
  });

  return Object.assign(hub, { url: hubServer.url, close: () => Promise.all([hubServer.close(), storage.close()]) });
}
