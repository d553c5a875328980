// Compares the current build's `--json` and MCP outputs with those that 0.1.0 gave for the same data directory.

import { readFileSync } from 'node:fs';
import { expect, onTestFinished } from 'vitest';
import { testOnUnix } from '../support/platform.ts';
import { EXPECTED_CHANGES } from './expected-changes.ts';
import { OUTPUTS_FILE, openFixture } from './fixture.ts';
import { OUTPUT_CASES, runOutputCase } from './output-cases.ts';

const RECORDED_OUTPUTS = JSON.parse(readFileSync(OUTPUTS_FILE, 'utf8'));

function isProseField(parent, name) {
  // In a memory resource, `next` is a URI. In a successful run, `result` is the model's answer.
  if (name === 'next') return 'taskId' in parent;
  if (name === 'result') return parent.status === 'failed';
  return ['description', 'message', 'detail', 'error'].includes(name);
}

/** Replaces prose, which may be reworded. As text, so that the comparison includes the order of fields. */
function serializeWithoutProse(output) {
  function maskProse(name, value) {
    if (name === 'problems') return value.map((problem) => problem.replace(/(:\d+: ).+/s, '$1<prose>'));
    return typeof value === 'string' && value !== '' && isProseField(this, name) ? '<prose>' : value;
  }
  return JSON.stringify(output, maskProse, 2);
}

testOnUnix('every recorded output has a case, and every case a recorded output', () => {
  expect(Object.keys(OUTPUT_CASES)).toEqual(Object.keys(RECORDED_OUTPUTS));
});

testOnUnix.for(Object.keys(OUTPUT_CASES))('%s: equals the output of 0.1.0', async (name) => {
  const fixture = await openFixture();
  onTestFinished(fixture.close);
  const expected = structuredClone(RECORDED_OUTPUTS[name]);
  EXPECTED_CHANGES[name]?.(expected);
  expect(serializeWithoutProse(await runOutputCase(name, fixture))).toBe(serializeWithoutProse(expected));
});
