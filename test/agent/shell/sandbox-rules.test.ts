import { expect, test } from 'vitest';
import { splitCommand } from '../../../src/agent/permissions/command-parts.ts';
import { createOutputRedactor } from '../../../src/agent/shell/git-sandbox.ts';
import { redactConfig } from '../../../src/util/credentials.ts';
import { findOnPath } from '../../../src/util/executables.ts';

test.each([
  ['a && b | c || d; e', ['a', 'b | c', 'd', 'e']],
  ['cd app && cat > f <<E\na && b\nE\ngit add f', ['cd app', 'cat > f <<E\na && b\nE', 'git add f']],
])('splitCommand(%j) returns %j', (command, expected) => {
  expect(splitCommand(command).map((part) => part.command)).toEqual(expected);
});

test.each(['x=1; a $x', 'source env && a', 'a; echo $?', 'a & b', 'cd $d && a', '{ cd x; }; a', 'a <<E && b\nE'])(
  'splitCommand(%j) returns one part, because the parts share shell state',
  (command) => expect(splitCommand(command)).toEqual([{ operator: ';', command }]),
);

test.each([
  ['url = https://token@example.com/a.git', 'url = https://example.com/a.git'],
  ['url = ssh://git@example.com/a.git', 'url = ssh://git@example.com/a.git'],
  ['[url "https://a:b@example.com/"]', '[url "https://example.com/"]'],
  ['helper = "!f() { echo password=abc; }; f"', ''],
  ['helper = store\nsigningkey = ABC\nalways-auth=true', 'helper = store\nsigningkey = ABC\nalways-auth=true'],
  ['helper = "!f() { \\\n echo password=abc; }; f"\nname = Ada', '\nname = Ada'],
  ['npmAuthToken: abc\nnodeLinker: pnp', '\nnodeLinker: pnp'],
  ['<id>a</id><passphrase>abc</passphrase>', '<id>a</id>'],
])('redactConfig(%j) returns %j', (text, expected) => expect(redactConfig(text).text).toBe(expected));

test("the output redactor removes a remote's user name only inside a URL, and a token anywhere", () => {
  const token = 'a1b2c3d4e5f6a7b8c9d0e1';
  const redactOutput = createOutputRedactor(
    `url = https://examplecompany@a.example\nurl = https://x:${token}@b.example`,
    {},
  );
  expect(redactOutput(`examplecompany https://examplecompany@a.example ${token}`)).toBe(
    'examplecompany https://[redacted]@a.example [redacted]',
  );
});

test('on Windows, findOnPath returns git.exe from an absolute PATH entry and never from the working directory', () => {
  const system = { platform: 'win32', env: { PATH: '.;;bin;"C:\\Program Files\\Git\\cmd"' }, exists: () => true };
  expect(findOnPath('git', system)).toBe('C:\\Program Files\\Git\\cmd\\git.exe');
});
