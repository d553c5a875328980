import { expect, test } from 'vitest';
import { PROVIDER_PRESETS } from '../../src/config/provider-presets.ts';
import config from '../../vitest.config.ts';
import { removeDeveloperVariables } from '../support/developer-variables.ts';

test('every variable of the live check is removed from the environment of the other tests', () => {
  const names = [
    ...PROVIDER_PRESETS.flatMap(({ defaults }) => defaults.keyVariables),
    ...[
      'ROUNDHOUSE_CUSTOM_API_KEY',
      'ROUNDHOUSE_CUSTOM_BASE_URL',
      'ANTHROPIC_AUTH_TOKEN',
      'HF_TOKEN',
      'openai_api_key',
    ],
  ];
  const env = { PATH: '/bin', ...Object.fromEntries(names.map((name) => [name, 'secret'])) };
  removeDeveloperVariables(env);
  expect(env).toEqual({ PATH: '/bin' });
});

test('every Vitest project loads isolate.ts', () => {
  const setupFiles = config.test.projects.map((project) => [project.test.setupFiles].flat());
  expect(setupFiles).not.toEqual([]);
  for (const files of setupFiles) expect(files).toContain('test/support/isolate.ts');
});
