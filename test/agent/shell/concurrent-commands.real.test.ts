import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { openRecording } from '../../checkpoints/fixture.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';
import { createToolFixture } from '../tools/fixture.ts';

test("a sandboxed command inside another conversation's command records only its own writes", async () => {
  const root = createTempDirectory({ 'old/moved': 'moved', 'removed/file': 'removed', edited: 'a' });
  mkdirSync(`${root}/target`);
  symlinkSync('target', `${root}/link`);
  const turns = [openRecording(root), openRecording(root, 'other')];
  const [outerTools, innerTools] = turns.map(({ recorder }) =>
    createToolFixture({}, { root, getChangeRecorder: async () => recorder }),
  );
  const waitForFile = (name) => `until [ -e ${name} ]; do sleep 0.05; done`;
  const outerCommand = outerTools.callBash(
    `touch ready; ${waitForFile('inner')}; touch outer; ${waitForFile('finished')}`,
  );
  await expect.poll(() => existsSync(`${root}/ready`), { timeout: 20_000 }).toBe(true);
  await innerTools.callBash(
    `mv old new; rm -r removed; sed -i s/a/b/ edited; (cd link && echo >linked); ln -s loop loop; touch inner; ${waitForFile('outer')}`,
  );
  await innerTools.callWrite('finished', '');
  await outerCommand;
  expect(turns[0].listChanges()).toEqual(['added outer', 'added ready']);
  expect(turns[1].listChanges()).toEqual([
    'modified edited',
    'added finished',
    'added inner',
    'added loop',
    'added new/moved',
    'deleted old/moved',
    'deleted removed/file',
    'added target/linked',
  ]);
});
