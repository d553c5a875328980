// Replays a trace of message sizes through the command line, with real tools, against a fake model with a prompt cache.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { createPromptCache } from '../../test/fakes/prompt-cache.ts';
import { startFakeProvider } from '../../test/fakes/provider.ts';
import { createTempDirectory, createTempRepository } from '../../test/support/temporary-directory.ts';

const LINE_BYTES = 60;
/** The size of the JSON around the values of a call's input. */
const INPUT_OVERHEAD_BYTES = 30;
const MAX_FILE_NAME_BYTES = 200;

/** Returns about `byteCount` bytes of lines that occur in no other text. */
function generateText(label, byteCount) {
  const lines = Array.from({ length: Math.ceil(byteCount / LINE_BYTES) || 1 }, (_, index) =>
    `${label}.${index} `.padEnd(LINE_BYTES - 1, 'lorem ipsum '),
  );
  return `${lines.join('\n').slice(0, Math.max(byteCount - 1, label.length + 2))}.`;
}

/** Returns a call with the sizes of a traced one, and adds the file that it needs to `files`. */
function createCall({ tool, inputBytes, resultBytes }, id, files, usesShell) {
  const valueBytes = Math.max(inputBytes - INPUT_OVERHEAD_BYTES, 0);
  const file_path = `${id}.txt`;
  if (tool === 'write') return { name: 'Write', input: { file_path, content: generateText(id, valueBytes) } };
  if (tool === 'edit') {
    const [old_string, new_string] = ['old', 'new'].map((side) => generateText(`${side}${id}`, valueBytes >> 1));
    files[file_path] = `${old_string}\n`;
    return { name: 'Edit', input: { file_path, old_string, new_string } };
  }
  if (tool === 'bash' && usesShell) {
    files[file_path] = generateText(id, resultBytes);
    return { name: 'Bash', input: { command: `cat ${file_path} #`.padEnd(valueBytes, '-') } };
  }
  const paddedPath = `${id}-`.padEnd(Math.min(valueBytes, MAX_FILE_NAME_BYTES), 'x');
  files[paddedPath] = generateText(id, resultBytes);
  return { name: 'Read', input: { file_path: paddedPath } };
}

/** A turn ends at a step without calls. Its message has the size of all the user's text in that turn. */
function createScript(steps, usesShell) {
  const files = {};
  const tasks = [];
  let userBytes = 0;
  const responses = steps.map((step, index) => {
    const isLast = index === steps.length - 1;
    const calls = (isLast ? [] : step.calls).map((call, n) => createCall(call, `f${index}-${n}`, files, usesShell));
    userBytes += step.userBytes;
    if (calls.length === 0) {
      tasks.push(generateText(`task${index}`, userBytes));
      userBytes = 0;
    }
    return { calls, text: (step.textBytes > 0 || calls.length === 0) && generateText(`text${index}`, step.textBytes) };
  });
  return { files, tasks, responses };
}

/** Returns the `{prefix, breakpoints}` input cost of each step. Each turn is a new process that resumes the last. */
export async function replayTrace(steps, { cliPath, settings, usesShell }) {
  const { files, tasks, responses } = createScript(steps, usesShell);
  const priceRequest = createPromptCache();
  const costs = [];
  const failedCalls = [];
  const fake = await startFakeProvider('anthropic', ({ body, toolResults }) => {
    fake.requests.length = 0;
    failedCalls.push(...toolResults.filter(({ isError }) => isError));
    costs.push(priceRequest(body, steps[costs.length]?.idleSeconds));
    return responses[costs.length - 1];
  });
  const cwd = createTempRepository(files);
  const providers = { anthropic: { contextWindow: 1_000_000 } };
  const allSettings = { providers, maxSteps: steps.length, maxCostPerRun: 100_000, ...settings };
  const ROUNDHOUSE_HOME = createTempDirectory({ 'settings.json': JSON.stringify(allSettings) });
  const env = { PATH: process.env.PATH, HOME: createTempDirectory(), ROUNDHOUSE_HOME, ...fake.env };
  try {
    for (const [index, task] of tasks.entries()) {
      const args = [cliPath, '--yes', '--task', task, ...(index > 0 ? ['--continue'] : [])];
      const child = spawn(process.execPath, args, { cwd, env, stdio: ['ignore', 'ignore', 'pipe'] });
      const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, 'close')]);
      if (code !== 0)
        throw new Error(`Turn ${index + 1} exited with ${code}. ${stderr.slice(-1000)} ${fake.rejections}`);
      if (failedCalls.length > 0) throw new Error(`A ${failedCalls[0].name} call failed: ${failedCalls[0].text}`);
      if (stderr.includes('Compacting')) throw new Error('The trace does not fit in the context window.');
    }
  } finally {
    await fake.close();
  }
  if (costs.length !== steps.length) throw new Error(`${steps.length} steps took ${costs.length} requests.`);
  return costs;
}
