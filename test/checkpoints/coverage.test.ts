import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { findCoverage } from '../../src/checkpoints/coverage.ts';
import { isRegenerableDirectory } from '../../src/checkpoints/regenerable.ts';
import { findProject } from '../../src/config/project.ts';
import { decodePath, encodePath } from '../../src/util/byte-paths.ts';
import { testOnLinux } from '../support/platform.ts';
import { createTempDirectory, createTempRepository, writeFiles } from '../support/temporary-directory.ts';
import { openRecording, readTree } from './fixture.ts';

const createEmptyFiles = (names) => Object.fromEntries(names.map((name) => [name, '']));

test.for([
  ['node_modules', true, ['package.json', 'node_modules/a/index.js']],
  ['node_modules', false, ['node_modules/notes.txt']],
  ['env', true, ['env/pyvenv.cfg']],
  ['analysis', false, ['analysis/pyvenv.cfg', 'analysis/bin/python', 'analysis/report.py']],
  ['env/lib/python3/site-packages', true, ['env/pyvenv.cfg', 'env/report.py', 'env/lib/python3/site-packages/a.py']],
  ['site-packages', false, ['site-packages/a.py']],
  ['env', false, ['env/production.json']],
  ['build', true, ['CMakeLists.txt', 'build/CMakeFiles/cmake.check_cache']],
  ['build', false, ['CMakeLists.txt', 'package.json', 'build/release.sh']],
  ['lib', false, ['lib/CMakeLists.txt', 'lib/CMakeFiles/cmake.check_cache']],
  ['target', true, ['pom.xml', 'target/maven-status/a']],
  ['target', false, ['Cargo.toml', 'target/board.json']],
  ['__pycache__', true, ['__pycache__/a.cpython-312.pyc']],
  ['data', false, ['package.json', 'data/dev.db', 'data/CACHEDIR.TAG']],
])('%s is regenerable: %s, given %j', ([name, expected, names]) => {
  expect(isRegenerableDirectory(`${createTempDirectory(createEmptyFiles(names))}/${name}`)).toBe(expected);
});

test('a file over 20 MB and an ignored directory over 256 MB are uncovered, and their neighbors are not', async () => {
  const root = createTempRepository({ '.gitignore': 'data/\nvideos/\ntarget/\n' });
  const videos = Array.from({ length: 14 }, (_, index) => `videos/${index}.mp4`);
  writeFiles(root, createEmptyFiles([...videos, 'data/dump.sql', 'data/dev.db']));
  writeFiles(root, { 'target/CACHEDIR.TAG': 'Signature: 8a477f597d28d172789f06886806bc55\n' });
  for (const name of videos) truncateSync(`${root}/${name}`, 19 * 2 ** 20);
  truncateSync(`${root}/data/dump.sql`, 2 ** 30);
  const expected = {
    uncoveredPaths: [path.join(root, 'videos'), path.join(root, 'data/dump.sql')],
    regenerableDirectories: [path.join(root, 'target')],
  };
  expect(await findCoverage(findProject(root), [root])).toEqual(expected);
  expect(await findCoverage(findProject(root), [root])).toEqual(expected);
});

const ELF_HEADER = '\x7fELF\0';
const PIP_LAUNCHER =
  "#!/p/env/bin/python\nimport sys\nsys.argv[0] = sys.argv[0].removesuffix('.exe')\nsys.exit(main())\n";

test.for([
  [
    'CMake',
    'build',
    ['CMakeFiles/cmake.check_cache', 'Makefile', 'src/CMakeFiles/a.txt', 'liba.a'],
    ['run.sh', 'src/results/1.csv'],
  ],
  [
    'Cargo',
    'target',
    ['.rustc_info.json', 'debug/deps/a', 'debug/app.d', 'doc/a.html'],
    ['notes.md', 'debug/config.toml'],
  ],
  ['Maven', 'target', ['maven-status/a', 'classes/a.properties', 'app.jar'], ['deploy.sh']],
  [
    'conda',
    'env',
    ['conda-meta/history', 'lib/python3/os.py'],
    ['etc/conda/activate.d/vars.sh', 'bin/mine', 'a.ipynb'],
  ],
  ['venv', 'env', ['pyvenv.cfg', 'bin/activate', 'lib/python3/site-packages/a.py'], ['bin/postactivate']],
])(
  'undo of deleting the output directory of %s restores only the hand-written files',
  async ([tool, name, generated, handWritten]) => {
    const manifest = { Cargo: 'Cargo.toml', Maven: 'pom.xml' }[tool] ?? 'README';
    const root = createTempRepository({ '.gitignore': `${name}/\n`, [manifest]: '' });
    const directory = path.join(root, name);
    const userFiles = Object.fromEntries(handWritten.map((file) => [file, `my ${file}`]));
    writeFiles(directory, {
      ...createEmptyFiles(generated),
      'bin/app': ELF_HEADER,
      'bin/pip': PIP_LAUNCHER,
      ...userFiles,
    });
    const turn = openRecording(root);
    await turn.recordCommand(() => rmSync(directory, { recursive: true }));
    expect((await turn.undoChanges()).notRestored).toEqual([]);
    expect(readTree(directory)).toEqual(userFiles);
  },
);

test('the files that a build adds to its output directory are not changes, and a move of the directory is undone', async () => {
  const root = createTempRepository({ 'CMakeLists.txt': '' });
  const turn = openRecording(root);
  await turn.recordCommand(() =>
    writeFiles(root, createEmptyFiles(['build/CMakeFiles/cmake.check_cache', 'build/a.h'])),
  );
  await turn.recordCommand(() => writeFiles(root, { 'build/b.h': '' }));
  expect(turn.listChanges()).toEqual([]);
  const expectedTree = readTree(root);
  await turn.recordCommand(() => renameSync(`${root}/build`, `${root}/old`));
  expect((await turn.undoChanges()).notRestored).toEqual([]);
  expect(readTree(root)).toEqual(expectedTree);
  expect((await turn.redoChanges()).notRestored).toEqual([]);
  expect(Object.keys(readTree(path.join(root, 'old'))).sort()).toEqual(['CMakeFiles/cmake.check_cache', 'a.h', 'b.h']);
});

testOnLinux('undo and redo restore files whose names are not UTF-8', async () => {
  const root = createTempRepository({ a: '' });
  const toBytePath = (name) => Buffer.from(path.join(root, name), 'latin1');
  mkdirSync(toBytePath('d\xff'));
  const names = ['caf\xe9', 'caf\xe8', 'd\xff/\xfe'];
  for (const name of names) writeFileSync(toBytePath(name), name);
  const turn = openRecording(root);
  await turn.recordCommand(() => {
    writeFileSync(toBytePath('caf\xe9'), 'overwritten');
    writeFileSync(toBytePath('new\xe9'), '');
    for (const name of ['caf\xe8', 'd\xff']) rmSync(toBytePath(name), { recursive: true });
  });
  expect((await turn.undoChanges()).notRestored).toEqual([]);
  expect(names.map((name) => readFileSync(toBytePath(name), 'utf8'))).toEqual(names);
  expect(existsSync(toBytePath('new\xe9'))).toBe(false);
  await turn.redoChanges();
  expect(readdirSync(root, 'latin1').sort()).toEqual(['.git', 'a', 'caf\xe9', 'new\xe9']);
});

test.for(['636166e9', 'c3a9ffe282', 'eda080', 'f09f92a9a9', 'efbfbd80', 'c080'])(
  'the bytes %s survive decodePath, JSON and encodePath',
  (hex) => {
    const text = JSON.parse(Buffer.from(JSON.stringify(decodePath(Buffer.from(hex, 'hex')))).toString());
    expect(encodePath(text).toString('hex')).toBe(hex);
  },
);

testOnLinux(
  'a file over 20 MB whose name is not UTF-8 makes its directory uncovered, and is included in the root',
  async () => {
    const root = createTempRepository({ 'videos/a': '' });
    for (const name of ['caf\xe9', 'videos/caf\xe9'])
      writeFileSync(Buffer.from(path.join(root, name), 'latin1'), Buffer.alloc(21 * 2 ** 20));
    expect((await findCoverage(findProject(root), [root])).uncoveredPaths).toEqual([path.join(root, 'videos')]);
    const turn = openRecording(root);
    await turn.recordCommand(() => rmSync(Buffer.from(`${root}/caf\xe9`, 'latin1')));
    expect((await turn.undoChanges()).restored).toEqual([`${root}/caf\udce9`]);
  },
);
