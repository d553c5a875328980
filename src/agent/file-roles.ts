// Classifies a project's files by their paths, which are relative and have forward slashes.
import path from 'node:path';

const TEST_DIRECTORY = /(?:^|\/)(?:tests?|specs?|e2e|testdata|__tests__|__snapshots__|__mocks__)\//i;
const TEST_FILE_NAME = /^(?:tests?|spec)[._-]|[._-](?:tests?|spec)\.|[a-z0-9](?:Tests?|Spec)\.\w+$/;
const RUNNER_CONFIG_NAME =
  /^(?:conftest\.py|pytest\.ini|tox\.ini|phpunit\.xml|\.rspec|\.mocharc\..*|(?:jest|vitest|playwright|karma)\.conf(?:ig)?\..*)$/;
/** Running the tests writes these. */
const CACHE_DIRECTORY = /(?:^|\/)(?:__pycache__|node_modules|\.\w+_cache)\//;
const NON_CODE_FILE = /\.(?:md|mdx|rst|txt|adoc|png|jpe?g|gif|svg)$|(?:^|\/)(?:LICENSE|\.gitignore)$/i;

export const isCodeFile = (file: string): boolean => !NON_CODE_FILE.test(file) && !CACHE_DIRECTORY.test(file);

/** Whether `file` is a test, a test runner's configuration, or the script that the verify `command` starts. */
export function isTestFile(file: string, command = ''): boolean {
  if (CACHE_DIRECTORY.test(file)) return false;
  const name = path.posix.basename(file);
  const isConventional = TEST_DIRECTORY.test(file) || TEST_FILE_NAME.test(name) || RUNNER_CONFIG_NAME.test(name);
  return isConventional || listCommandScripts(command).includes(file);
}

/** Returns the files that `command` runs. A file that is only an argument, as in `grep fixed sum.js`, is not listed. */
function listCommandScripts(command: string): string[] {
  return command.split(/[;&|\n]+/).flatMap((simpleCommand) => {
    const words = simpleCommand.split(/[\s'"]+/).filter((word) => word && !word.startsWith('-') && !word.includes('='));
    const [program = '', firstArgument = ''] = words;
    if (program === 'make') return 'Makefile';
    const isInterpreter = /(?:^|\/)(?:node|tsx|bun|python[\d.]*|ruby|perl|php|(?:ba|z)?sh|pwsh)$/.test(program);
    return path.posix.normalize(isInterpreter ? firstArgument : program);
  });
}
