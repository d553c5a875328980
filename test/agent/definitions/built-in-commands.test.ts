import { expect, test } from 'vitest';
import { listCommands, parseInput } from '../../../src/agent/definitions/built-in-commands.ts';

const USER_COMMANDS = ['review', 'git:push', 'cost'].map((name) => ({ name, description: 'Mine' }));

test.for([
  ['/clear', { type: 'host', name: 'clear', argumentText: '' }],
  ['/model  haiku', { type: 'host', name: 'model', argumentText: 'haiku' }],
  ['/compact the API', { type: 'agent', name: 'compact', argumentText: 'the API' }],
  ['/review src', { type: 'message' }],
  ['/push', { type: 'message' }],
  ['/cost', { type: 'message' }],
  ['/usr/bin/env is missing', { type: 'message' }],
  ['/api returns 500', { type: 'message' }],
  ['/reveiw src', { type: 'unknown', message: 'There is no command /reveiw. Did you mean /review?' }],
  ['/frobnicate', { type: 'unknown', message: 'There is no command /frobnicate. /help lists the commands.' }],
])('parses %j as %j', ([text, expected]) => {
  expect(parseInput(text, () => USER_COMMANDS)).toEqual(expected);
});

test("lists the user's command instead of the built-in one of that name", () => {
  expect(listCommands(USER_COMMANDS).filter(({ name }) => name === 'cost')).toEqual([USER_COMMANDS[2]]);
});
