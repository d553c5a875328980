// Reads the git settings that this process was given in environment variables, as CI images and dev containers do.

const MAX_SETTING_COUNT = 1000;
/** An item of `GIT_CONFIG_PARAMETERS`: `'KEY=VALUE'` or `'KEY'='VALUE'`, quoted as for a shell. */
const QUOTED_SETTING = /(?:'[^']*'|\\.|=)+/g;

/** Returns `KEY=VALUE` items, in ascending precedence. */
export function listEnvironmentGitConfig(): string[] {
  const { env } = process;
  const length = Math.min(Number(env.GIT_CONFIG_COUNT) || 0, MAX_SETTING_COUNT);
  const numberedSettings = Array.from({ length }, (_, index) => index).flatMap((index) => {
    const key = env[`GIT_CONFIG_KEY_${index}`];
    return key ? `${key}=${env[`GIT_CONFIG_VALUE_${index}`] ?? ''}` : [];
  });
  const quotedSettings = env.GIT_CONFIG_PARAMETERS?.match(QUOTED_SETTING) ?? [];
  return [...numberedSettings, ...quotedSettings.map((item) => item.replaceAll(/'([^']*)'|\\(.)/g, '$1$2'))];
}
