/** It ignores case, as Windows does in variable names. */
const DEVELOPER_VARIABLE =
  /_API_KEY$|^ROUNDHOUSE_(?!TEST_)|^(ANTHROPIC|OPENAI|USE)_|^(PROVIDER|COMPLETION_MODEL|LOG_LEVEL|HF_TOKEN|CLAUDE_CODE_OAUTH_TOKEN)$/i;

/** Deletes the developer's keys and Roundhouse settings from `env`. Only `npm run test:live` may use them. */
export function removeDeveloperVariables(env) {
  for (const name of Object.keys(env)) if (DEVELOPER_VARIABLE.test(name)) delete env[name];
}
