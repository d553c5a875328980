// The lower bound for any proxy: it parses and rewrites the request, and pipes the response untranslated.
import { createServer, request } from 'node:http';

const [port, upstream] = process.argv.slice(2);

createServer((incoming, response) => {
  const chunks = [];
  incoming.on('data', (chunk) => chunks.push(chunk));
  incoming.on('end', () => {
    const body = JSON.stringify({ ...JSON.parse(Buffer.concat(chunks)), model: 'other' });
    request(upstream, { method: 'POST' }, (upstreamResponse) => upstreamResponse.pipe(response)).end(body);
  });
}).listen(port, '127.0.0.1');
