import { expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

const createCliOptions = () => ({ cwd: createTempDirectory(), env: { ROUNDHOUSE_HOME: createTempDirectory() } });

test.each(['swarm', 'proxy', 'mcp', 'exec', 'memory', 'pull', 'usage', 'doctor'])(
  '%s --help prints its usage on stdout and exits with 0',
  async (name) => {
    const result = await runCli([name, '--help'], createCliOptions());
    expect(result).toEqual({ code: 0, stdout: expect.stringMatching(`^Usage: roundhouse ${name} `), stderr: '' });
  },
);

test('--help on a pipe has no line over 80 columns', async () => {
  const { stdout } = await runCli(['--help'], createCliOptions());
  expect(stdout).toContain('--disallowedTools <rules...>');
  expect(stdout.split('\n').filter((line) => line.length > 80)).toEqual([]);
});

test('a misspelled setting is an error that names the similar setting', async () => {
  const env = { ROUNDHOUSE_HOME: createTempDirectory({ 'settings.json': '{"maxCostPerday": 1, "model": ""}' }) };
  const { code, stderr } = await runCli(['verify'], { ...createCliOptions(), env });
  expect(code).toBe(1);
  expect(stderr).toMatch(/"maxCostPerday"\. Did you mean "maxCostPerDay"\?\n$/);
});

test.each([
  [['--task', '--yes'], "Option '--task' needs a value"],
  [['-yt', '--stream'], "Option '--task' needs a value"],
  [['memory', 'list', '-n', '--json'], "Option '--namespace' needs a value"],
  [['proxy', 'extra'], 'Too many arguments'],
  [['memory', 'get'], "Missing required argument 'key'"],
  [['memory', 'get', 'key', '--bogus'], "Unknown option '--bogus'"],
  [['bogus'], 'Unknown command "bogus"'],
  [['udno'], 'Did you mean "undo"?'],
  [['swarm', 'acept'], 'Did you mean "accept"?'],
  [['--verfy', 'true'], "Unknown option '--verfy'. Did you mean --verify?"],
  [['-p', 'Fix the test'], '-p is short for --provider'],
  [['mcp', 'add', 'docs'], 'edit .mcp.json'],
  [['-t', '/undo'], '/undo works only in a conversation'],
  [['undo', 'src/app.ts'], 'No turn has the id "src/app.ts"'],
])('%j exits with 2 and one line containing %j', async (args, message) => {
  const { code, stderr } = await runCli(args, createCliOptions());
  expect(code).toBe(2);
  expect(stderr).toMatch(/^roundhouse: .*\n$/);
  expect(stderr).toContain(message);
});

test('accepts a dash-prefixed option value after "=" and dash-prefixed arguments after "--"', async () => {
  const options = createCliOptions();
  await runCli(['memory', 'add', '--namespace=-notes', '--', '-key', '--value'], options);
  const { stdout } = await runCli(['memory', '--namespace=-notes', 'get', '--', '-key'], options);
  expect(stdout).toBe('--value');
});
