import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import path from 'node:path';
import tls from 'node:tls';
import { createTempDirectory } from './temporary-directory.ts';

/** Node's client resets a socket on which bytes arrive before its request is attached, as they can on loopback. */
const HANDSHAKE_LATENCY_MS = 200;

export function createSelfSignedCertificate(hostname, address = '127.0.0.1') {
  const directory = createTempDirectory();
  const [keyFile, certificateFile] = ['key.pem', 'certificate.pem'].map((name) => path.join(directory, name));
  const request = ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', keyFile, '-out', certificateFile];
  const subject = ['-subj', `/CN=${hostname}`, '-addext', `subjectAltName=DNS:${hostname},IP:127.0.0.1,IP:${address}`];
  execFileSync('openssl', [...request, ...subject], { stdio: 'ignore' });
  return { keyFile, certificateFile };
}

function forwardToPort(client, port) {
  const upstream = connect(port, '127.0.0.1').on('error', () => {});
  client.on('error', () => {});
  client.pipe(upstream).pipe(client);
}

/**
 * Starts an HTTP proxy that terminates TLS for `hostname`, as an inspecting corporate proxy does, and forwards every
 * tunnel to `upstreamPort` on loopback. `tlsPort` serves the same certificate without the proxy.
 */
export async function startTlsTunnelProxy(hostname, upstreamPort) {
  const { keyFile, certificateFile } = createSelfSignedCertificate(hostname);
  const tunnels = [];
  const credentials = { key: readFileSync(keyFile), cert: readFileSync(certificateFile) };
  const tlsServer = tls.createServer(credentials, (client) => forwardToPort(client, upstreamPort));
  const proxy = createServer().on('connect', ({ url, headers }, socket) => {
    tunnels.push({ url, authorization: headers['proxy-authorization'] });
    socket.once('readable', () => setTimeout(forwardToPort, HANDSHAKE_LATENCY_MS, socket, tlsServer.address().port));
    socket.on('error', () => {}).write('HTTP/1.1 200 OK\r\n\r\n');
  });
  for (const server of [proxy, tlsServer]) await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return { port: proxy.address().port, tlsPort: tlsServer.address().port, certificateFile, tunnels };
}
