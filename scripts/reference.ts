import { readFileSync, writeFileSync } from 'node:fs';

export const REFERENCE_FILE = new URL('../docs/reference.md', import.meta.url);

const formatCell = (text) => text.replaceAll('|', '\\|').replace(/\{.*\}/, (json) => `\`${json}\``);

/** Returns the `[name, schema]` pair of each setting in the manifest's contributions. */
export const listSettings = ({ configuration }) =>
  configuration.flatMap(({ properties }) => Object.entries(properties));

/** Formats the rows of the settings table in docs/reference.md, from the manifest's contributions. */
export function formatSettingRows(contributes) {
  return listSettings(contributes).map(
    ([name, { default: value, description }]) =>
      `| \`${name.replace('roundhouse.', '')}\` | \`${JSON.stringify(value)}\` | ${formatCell(description)} |\n`,
  );
}

if (import.meta.main) {
  const rows = formatSettingRows(JSON.parse(readFileSync('package.json', 'utf8')).contributes).join('');
  const table = /(\| Setting +\| Default .*\n.*\n)(?:\|.*\n)*/;
  writeFileSync(
    REFERENCE_FILE,
    readFileSync(REFERENCE_FILE, 'utf8').replace(table, (_, header) => header + rows),
  );
}
