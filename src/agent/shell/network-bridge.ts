// Connects a sandbox's loopback interface to the outside: an HTTP proxy for allowed hosts, and forwarded ports.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer as createHttpServer, request as sendHttpRequest } from 'node:http';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { getHttpProxies } from '../../util/network-settings.ts';
import { getRunAsNodeEnvironment } from '../../util/process.ts';
import { getLoopbackPort, matchesHost } from '../permissions/capabilities.ts';
import type { NetworkNamespace } from './sandbox-runtime.ts';

interface NetworkBridge {
  /** Undefined if only loopback ports are allowed. */
  proxyPort?: number;
  /** The hosts that the proxy has rejected. */
  deniedHosts: Set<string>;
  close(): void;
}

/** Runs in the namespace, and passes a listening or connected socket to its parent. The socket stays in the namespace. */
const SOCKET_SCRIPT = `const net = require('net'), [action, port] = process.argv.slice(1);
const sendSocket = () => process.send('socket', socket, () => setTimeout(process.exit, 5000));
const socket = action === 'listen' ? net.createServer().listen(+port, '127.0.0.1', sendSocket) : net.connect(+port, 'localhost', sendSocket);
socket.on('error', () => process.exit());`;

/** Resolves to undefined if the port is in use (`listen`) or closed (`connect`). */
async function openInNamespace<Handle extends Server | Socket>(
  namespace: NetworkNamespace,
  action: 'listen' | 'connect',
  port: number,
): Promise<Handle | undefined> {
  const { file, args } = namespace.wrapCommand({
    file: process.execPath,
    args: ['-e', SOCKET_SCRIPT, action, `${port}`],
  });
  const child = spawn(file, args, {
    cwd: '/',
    env: getRunAsNodeEnvironment(),
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  const exited = once(child, 'close').then(() => []);
  const [, handle] = await Promise.race([once(child, 'message'), exited]);
  child.kill('SIGKILL');
  await exited;
  return handle;
}

function joinStreams(first: Duplex, second: Duplex): void {
  first.on('error', () => second.destroy()).pipe(second);
  second.on('error', () => first.destroy()).pipe(first);
  first.on('close', () => second.end());
  second.on('close', () => first.end());
}

async function listenOnLoopback(): Promise<Server> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  return server;
}

/** Connects through the user's own proxy, if one applies to `hostname`. */
async function connectToHost(hostname: string, port: number): Promise<Socket> {
  const library = await import('@anthropic-ai/sandbox-runtime/dist/sandbox/parent-proxy.js');
  const { httpProxy, httpsProxy, noProxy } = getHttpProxies();
  const proxies = library.resolveParentProxy({ http: httpProxy || undefined, https: httpsProxy || undefined, noProxy });
  const proxyUrl =
    proxies && !library.shouldBypassParentProxy(proxies, hostname)
      ? library.selectParentProxyUrl(proxies, { isHttps: port !== 80 })
      : undefined;
  const host = library.stripBrackets(hostname);
  return proxyUrl ? library.connectViaParentProxy(proxyUrl, host, port) : library.dialDirect(host, port, undefined);
}

function serveProxy(listener: Server, allowedHosts: string[], deniedHosts: Set<string>): void {
  const connectIfAllowed = async (url: URL | null): Promise<Socket> => {
    if (url?.protocol !== 'http:') throw new Error('The proxy request has no valid URL.');
    const port = Number(url.port || 80);
    if (allowedHosts.some((pattern) => matchesHost(pattern, url.hostname, port)))
      return connectToHost(url.hostname, port);
    deniedHosts.add(port === 443 ? url.hostname : url.host);
    throw new Error(`The sandbox does not allow the host ${url.hostname}.`);
  };
  const proxy = createHttpServer((request, response) => {
    const url = URL.parse(request.url ?? '');
    const sendError = (error: Error): unknown =>
      response.headersSent ? response.destroy() : response.writeHead(502).end(error.message);
    connectIfAllowed(url)
      .then((socket) => {
        const { method, headers } = request;
        const options = { method, headers, path: `${url?.pathname}${url?.search}`, createConnection: () => socket };
        response.on('close', () => socket.destroy());
        const upstream = sendHttpRequest(options, (upstreamResponse) => {
          response.writeHead(upstreamResponse.statusCode ?? 502, upstreamResponse.rawHeaders);
          upstreamResponse.on('error', sendError).pipe(response);
        });
        request.pipe(upstream.on('error', sendError));
      })
      .catch(sendError);
  });
  proxy.on('connect', (request, client, head) => {
    client.on('error', () => {});
    connectIfAllowed(URL.parse(`http://${request.url}`)).then(
      (socket) => {
        client.write('HTTP/1.1 200 Connection Established\r\n\r\n');
        socket.write(head);
        joinStreams(client, socket);
      },
      () => client.end('HTTP/1.1 502 Bad Gateway\r\n\r\n'),
    );
  });
  listener.on('connection', (socket) => proxy.emit('connection', socket));
}

/** Without `namespace`, as on macOS, the command shares the machine's loopback interface and needs only the proxy. */
export async function openNetworkBridge(
  hosts: string[],
  namespace: NetworkNamespace | undefined,
): Promise<NetworkBridge> {
  const listeners: Server[] = [];
  const sockets = new Set<Socket>();
  const openListener = async (port: number): Promise<Server | undefined> => {
    const listener = namespace ? await openInNamespace<Server>(namespace, 'listen', port) : await listenOnLoopback();
    listener?.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
    if (listener) listeners.push(listener.unref());
    return listener;
  };
  const forwardPort = async (port: number): Promise<void> => {
    (await openListener(port))?.on('connection', (client) => joinStreams(client, connect(port, 'localhost')));
  };
  const remoteHosts = hosts.filter((host) => !getLoopbackPort(host));
  const loopbackPorts = namespace ? hosts.flatMap((host) => getLoopbackPort(host) ?? []) : [];
  const [proxyListener] = await Promise.all([
    remoteHosts.length > 0 ? openListener(0) : undefined,
    ...loopbackPorts.map(forwardPort),
  ]);
  const deniedHosts = new Set<string>();
  if (proxyListener) serveProxy(proxyListener, remoteHosts, deniedHosts);
  return {
    proxyPort: (proxyListener?.address() as AddressInfo | undefined)?.port,
    deniedHosts,
    close() {
      for (const listener of listeners) listener.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

export interface PortTunnel {
  /** A port on the machine's own loopback interface. */
  port: number;
  close(): void;
}

/** Forwards one connection to `port` in `namespace`. Returns undefined if nothing listens there. */
export async function openPortTunnel(namespace: NetworkNamespace, port: number): Promise<PortTunnel | undefined> {
  const socket = await openInNamespace<Socket>(namespace, 'connect', port);
  if (!socket) return undefined;
  socket.on('error', () => {});
  const listener = await listenOnLoopback();
  listener.once('connection', (client) => joinStreams(client, socket));
  return {
    port: (listener.address() as AddressInfo).port,
    close() {
      listener.close();
      socket.destroy();
    },
  };
}

/** The variables that direct HTTP clients to the proxy on `port`. */
export function getProxyEnvironment(port: number): Record<string, string> {
  const url = `http://127.0.0.1:${port}`;
  const variables = { http_proxy: url, https_proxy: url, no_proxy: 'localhost,127.0.0.1,::1' };
  const upperCase = Object.entries(variables).map(([name, value]) => [name.toUpperCase(), value]);
  return { ...variables, ...Object.fromEntries(upperCase), NODE_USE_ENV_PROXY: '1' };
}
