import { globSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { buildContributions } from '../../scripts/manifest.ts';
import { formatSettingRows, listSettings, REFERENCE_FILE } from '../../scripts/reference.ts';
import { projectRoot } from '../support/cli.ts';

const readProjectFile = (file) => readFileSync(path.join(projectRoot, file), 'utf8');
const { contributes } = JSON.parse(readProjectFile('package.json'));
const reference = readFileSync(REFERENCE_FILE, 'utf8');

test('package.json and the settings table match the output of `npm run manifest`', () => {
  expect(contributes).toEqual(buildContributions());
  expect(reference.replaceAll(/ +/g, ' ')).toContain(`- |\n${formatSettingRows(contributes).join('')}\n`);
});

test('every setting has a description, and application scope except for the per-project verifyCommand', () => {
  for (const [name, setting] of listSettings(contributes)) {
    const scope = name === 'roundhouse.verifyCommand' ? 'resource' : 'application';
    expect(setting, name).toMatchObject({ description: expect.stringMatching(/\w/), scope });
  }
});

test('docs/reference.md lists every command shown in the palette', () => {
  const hidden = contributes.menus.commandPalette.filter(({ when }) => when === 'false').map(({ command }) => command);
  const shown = contributes.commands.filter(({ command }) => !hidden.includes(command));
  expect(shown.map(({ title }) => title).filter((title) => !reference.includes(title))).toEqual([]);
});

test('every relative link in the docs resolves to an existing file and heading', () => {
  const listAnchors = (file) =>
    [...readProjectFile(file).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  for (const page of globSync(['*.md', 'docs/*.md'], { cwd: projectRoot })) {
    for (const [, target, anchor] of readProjectFile(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)) {
      const file = target ? path.join(path.dirname(page), target) : page;
      expect(listAnchors(file), page).toEqual(expect.arrayContaining(anchor ? [anchor] : []));
    }
  }
});
