import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import { findCheaperModel } from '../../src/proxy/cheaper-model.ts';

test.for([
  ['anthropic:claude-opus-5-6', 'anthropic:claude-sonnet-5-6'],
  ['anthropic:claude-sonnet-5-6', 'anthropic:claude-haiku-5-5'],
  ['anthropic:claude-haiku-5-5', undefined],
  ['openrouter:vendor/unpriced', undefined],
  ['ollama:llama3', undefined],
  ['removed:model', undefined],
])('the next cheaper model after %s is %s', ([model, expected]) => {
  expect(findCheaperModel(model, loadSettings())?.model).toBe(expected);
});
