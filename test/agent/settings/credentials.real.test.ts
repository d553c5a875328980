import { expect, test } from 'vitest';
import { containsJsonCredential } from '../../../src/util/credentials.ts';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { createHostFixture } from '../host-fixture.ts';
import { createSettingsFile } from './fixture.ts';

test.for([
  [{ env: { DB_PASSWORD: 'hunter2' } }, true],
  [{ headers: { Authorization: 'Bearer abc' } }, true],
  [{ headers: { 'x-api-key': 'abc' } }, true],
  [{ args: ['postgres://app:hunter2@localhost/app'] }, true],
  [{ env: { API_TOKEN: '$API_TOKEN', MAX_THINKING_TOKENS: '8000', KEY_FILE: '/etc/app', NODE_ENV: 'test' } }, false],
  [{ apiKeyHelper: 'print-key', permissions: { deny: ['Read(./secrets/**)'] } }, false],
])('containsJsonCredential(%j) is %s', ([settings, expected]) => {
  expect(containsJsonCredential(JSON.stringify(settings))).toBe(expected);
});

test('the secrets in settings files reach commands through env, and no tool sends them to the provider', async () => {
  const files = {
    ...createSettingsFile({ env: { DB_PASSWORD: 'MARKlocal' } }, 'settings.local.json'),
    '.cursor/mcp.json': JSON.stringify({ mcpServers: { a: { env: { API_TOKEN: 'MARKserver' } } } }),
  };
  const userFiles = createSettingsFile({ env: { GITHUB_TOKEN: 'MARKuser', DB_URL: 'postgres://a:MARKurl@db/a' } });
  const script = [
    createToolCallResponse('Bash', { command: 'printf %s "$GITHUB_TOKEN" | wc -c; env' }),
    createToolCallResponse('Bash', { command: 'grep -r MARK .; git log -p' }),
    createToolCallResponse('Bash', { command: 'cat .claude/settings.local.json' }),
    createToolCallResponse('Read', { file_path: '.cursor/mcp.json' }),
    createToolCallResponse('Grep', { pattern: 'MARK', output_mode: 'content' }),
    'Done.',
  ];
  const { startConversation, anthropic } = await createHostFixture(script, { files, userFiles });
  expect(await (await startConversation()).sendText('Go')).toMatchObject({ result: 'Done.' });
  const { json, toolResults } = anthropic.requests.at(-1);
  expect(toolResults[0].text).toMatch(/^8$.*^GITHUB_TOKEN=\[redacted\]$/ms);
  expect(json.match(/MARK\w+/g)).toBeNull();
});
