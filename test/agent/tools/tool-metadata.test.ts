import { expect, test } from 'vitest';
import { getToolMetadata } from '../../../src/agent/tools/tool-metadata.ts';

test.each([
  ['Bash', 'execute', 'Run'],
  ['Edit', 'write', 'Edit'],
  ['Grep', 'read', 'Search'],
  ['mcp__roundhouse__swarm_status', 'execute', 'swarm_status'],
  ['mcp__github__create_issue', 'execute', 'github: create_issue'],
  ['constructor', 'execute', 'constructor'],
])('gives %s the kind %s and the title %j', (name, kind, title) => {
  expect(getToolMetadata(name)).toMatchObject({ name, kind, title });
});

test.each([
  ['Edit', { file_path: 'a.js' }, ['a.js']],
  ['Edit', { file_path: 1 }, undefined],
  ['Read', null, undefined],
  ['Bash', { command: 'true', file_path: 'a.js' }, undefined],
])('%s with the input %j has the affected paths %j', (name, input, expectedPaths) => {
  expect(getToolMetadata(name).getAffectedPaths(input)).toEqual(expectedPaths);
});

test.each([
  ['Write', { content: 'new' }, { format: 'diff', before: '', after: 'new' }],
  ['Bash', { command: 'ls' }, { format: 'command', text: 'ls' }],
  ['Bash', { command: 1 }, { format: 'plain', text: 'command: 1' }],
  ['Read', { file_path: 'a.js' }, undefined],
])('previews %s with the input %j as %j', (name, input, expectedPreview) => {
  expect(getToolMetadata(name).getPreview(input)).toEqual(expectedPreview);
});
