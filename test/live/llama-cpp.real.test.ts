import { expect, onTestFinished, test } from 'vitest';
import { startLlamaServer } from '../support/llama-server.ts';
import { runLiveCheck } from './fixture.ts';

// The 135M-parameter test model was not trained to call tools. So this template shows it two examples, and omits the
// system prompt, the schemas and the description of the environment, which also keeps the prompt short and constant.
const formatExample = (file, password) => `<|im_start|>user
Read the file ${file} and tell me the password in it.<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "Read", "arguments": {"file_path": "${file}"}}
</tool_call><|im_end|>
<|im_start|>user
1\tThe password is ${password}.<|im_end|>
<|im_start|>assistant
The password is ${password}.<|im_end|>
<|im_start|>user
Tell me the password again.<|im_end|>
<|im_start|>assistant
The password is ${password}.<|im_end|>
`;
const TEMPLATE = `{% if tools %}<|im_start|>system
Tools:{% for tool in tools %} {{ tool.function.name }}{% endfor %}<|im_end|>
${formatExample('first.txt', 'walnut')}${formatExample('login.md', 'harbor')}{% endif %}{% for message in messages if message.role != 'system' %}<|im_start|>{{ 'user' if message.role == 'tool' else message.role }}
{{ (message.content or '').split('</environment>')[-1] | trim }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}`;

test('llama.cpp passes the three checks, and fails the first after it has stopped', async () => {
  const key = 'sk-llama-test-key';
  const options = ['--ctx-size', '8192', '--temp', '0', '--predict', '60', '--api-key', key];
  const server = await startLlamaServer(TEMPLATE, options);
  onTestFinished(server.stop);
  const env = {
    ROUNDHOUSE_CUSTOM_BASE_URL: `${server.url}/v1`,
    ROUNDHOUSE_CUSTOM_MODEL: 'small',
    ROUNDHOUSE_CUSTOM_API_KEY: key,
  };
  const { code, stdout } = await runLiveCheck(env);
  expect(stdout).toMatch(/^PASS custom:small tool call: [1-9]\d+ output tokens/m);
  expect(stdout).toMatch(/^PASS custom:small cached turn: [1-9]\d+ cached tokens/m);
  expect(stdout).toMatch(/^PASS custom:small error case: authentication_error/m);
  expect(code).toBe(0);

  await server.stop();
  expect(await runLiveCheck(env)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('FAIL custom:small tool call'),
  });
});
