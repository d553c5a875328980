// Test hosts in separate network namespaces, on a bridge with no route to any other network. Requires root on Linux.
import { execFileSync, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { cliPath } from './cli.ts';
import { createTempDirectory } from './temporary-directory.ts';

const runIp = (command) => execFileSync('ip', command.split(' '), { encoding: 'utf8', stdio: 'pipe' });

/** Returns the index of a free /24 in 198.18.0.0/15, the range for network tests. The bridge's name reserves it. */
function createBridge() {
  for (;;) {
    const index = randomInt(512);
    try {
      runIp(`link add rhtest${index} type bridge`);
      return index;
    } catch (error) {
      if (!/File exists/.test(error.stderr)) throw error;
    }
  }
}

/** `address` is this machine's address as each host sees it. */
export function createTestNetwork() {
  const index = createBridge();
  const bridge = `rhtest${index}`;
  const subnet = `198.${18 + (index >> 8)}.${index & 255}`;
  const address = `${subnet}.1`;
  // Without a fixed MAC address, a bridge takes that of its lowest port, which invalidates the hosts' ARP caches.
  runIp(`link set ${bridge} address 02:00:00:00:00:01 up`);
  runIp(`address add ${address}/24 dev ${bridge}`);
  const namespaces = [];
  const children = new Set();

  function addHost() {
    const namespace = `${bridge}h${namespaces.length}`;
    const hostAddress = `${subnet}.${namespaces.length + 2}`;
    runIp(`netns add ${namespace}`);
    namespaces.push(namespace);
    runIp(`link add ${namespace} type veth peer name eth0 netns ${namespace}`);
    runIp(`link set ${namespace} master ${bridge} up`);
    const configureHost = (...commands) =>
      execFileSync('ip', ['-n', namespace, '-batch', '-'], { input: `${commands.join('\n')}\n` });
    configureHost(
      `address add ${hostAddress}/24 dev eth0`,
      'link set eth0 up',
      'link set lo up',
      // Table 100 sends to a gateway that does not exist. A blackhole route would report an error to the sender.
      `neighbor add ${subnet}.254 lladdr 02:00:00:00:00:fe dev eth0`,
      `route add default via ${subnet}.254 table 100`,
      // The rules of a partition must precede the delivery of inbound packets.
      'rule add priority 10 table local',
      'rule delete priority 0',
    );
    const home = createTempDirectory();
    const hostEnv = { HOME: home, ROUNDHOUSE_HOME: createTempDirectory() };
    let activeRules = [];

    function spawnInHost(program, args, { env, ...options } = {}) {
      const child = spawn('nsenter', [`--net=/run/netns/${namespace}`, program, ...args], {
        ...options,
        env: { ...process.env, ...hostEnv, ...env },
      });
      children.add(child);
      return child.once('exit', () => children.delete(child));
    }
    const spawnCli = (args, { cwd, env } = {}) => spawnInHost(process.execPath, [cliPath, ...args], { cwd, env });

    async function runCli(args, options = {}) {
      const child = spawnCli(args, options);
      child.stdin.on('error', () => {}).end(options.input ?? '');
      const [stdout, stderr, [code]] = await Promise.all([
        text(child.stdout),
        text(child.stderr),
        once(child, 'close'),
      ]);
      return { code, stdout, stderr };
    }

    /** Silently drops the host's TCP packets in both directions: all of them, or those of this machine's `port`. */
    function partition({ port } = {}) {
      heal();
      activeRules = [
        `priority 1 iif eth0 ipproto tcp ${port ? `sport ${port}` : ''} blackhole`,
        `priority 20 ipproto tcp ${port ? `dport ${port}` : ''} table 100`,
      ];
      configureHost(...activeRules.map((rule) => `rule add ${rule}`));
    }

    function heal() {
      configureHost(...activeRules.splice(0).map((rule) => `rule delete ${rule}`));
    }

    return { address: hostAddress, home, env: hostEnv, spawn: spawnInHost, spawnCli, runCli, partition, heal };
  }

  function closeNetwork() {
    process.off('exit', closeNetwork);
    for (const child of children) child.kill('SIGKILL');
    for (const namespace of namespaces.splice(0)) {
      runIp(`link delete ${namespace}`);
      runIp(`netns delete ${namespace}`);
    }
    runIp(`link delete ${bridge}`);
  }
  process.once('exit', closeNetwork);
  return { address, addHost, close: closeNetwork };
}
