// A project with a bug and a test that finds it, and a scripted pair of a cheap and a strong model.
import { createToolCallResponse } from '../support/scripted-model.ts';

export const CHEAP_MODEL = 'openrouter:deepseek/deepseek-v4.1-flash';
export const STRONG_MODEL = 'anthropic:claude-opus-5-6';
export const BUGGY_SUM = 'export const sum = (a, b) => a - b;\n';
export const PROJECT_FILES = {
  'package.json': JSON.stringify({ type: 'module', scripts: { test: 'node sum.test.js' } }),
  'sum.js': BUGGY_SUM,
  'sum.test.js': `import { sum } from './sum.js';
if (sum(2, 3) !== 5) {
  console.log('FAIL sum(2, 3) is ' + sum(2, 3));
  process.exit(1);
}
`,
};
export const CHECK_COMMAND = 'node sum.test.js';

export const READ_SUM = createToolCallResponse('Read', { file_path: 'sum.js' });
export const replaceInSum = (oldText, newText) =>
  createToolCallResponse('Edit', { file_path: 'sum.js', old_string: oldText, new_string: newText });
export const RIGHT_FIX = [READ_SUM, replaceInSum('a - b', 'a + b'), 'Fixed.'];
/** One wrong edit, then the same claim after each of the three repair requests. */
export const WRONG_FIX = [READ_SUM, replaceInSum('a - b', 'a * b'), ...Array(4).fill('All tests pass.')];

/** Makes OpenRouter report `cost` for each of `responses`. */
export const withCost = (responses, cost) =>
  responses.map((response) => ({ ...(typeof response === 'string' ? { text: response } : response), usage: { cost } }));
