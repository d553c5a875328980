// Builds the evaluation sets of memory search from public material. Each is `{entries, questions}`, in write order.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import path from 'node:path';

const MIN_QUESTION_WORDS = 8;
const MAX_QUESTION_WORDS = 60;
const COMMIT_COUNT = 5000;
const PEP_CITATION = /:pep:`(\d+)`/g;

const runGit = (repository, args) =>
  execFileSync('git', ['-C', repository, ...args], { encoding: 'utf8', maxBuffer: 2 ** 30 });

const collapseSpace = (text) => text.replaceAll(/\s+/g, ' ').trim();

function hasQuestionLength(text) {
  const wordCount = text.split(' ').length;
  return wordCount >= MIN_QUESTION_WORDS && wordCount <= MAX_QUESTION_WORDS;
}

/** LoCoMo (Maharana et al., ACL 2024): an entry for each turn, and a namespace for each conversation. */
export function readLocomo(file) {
  const { conversations } = JSON.parse(readFileSync(file, 'utf8'));
  return {
    entries: conversations.flatMap(({ id, turns }) =>
      turns.map((turn) => ({ namespace: id, key: turn.id, value: turn.text })),
    ),
    questions: conversations.flatMap(({ id, questions }) => questions.map((item) => ({ ...item, namespace: id }))),
  };
}

/**
 * A clone of python/peps: an entry for each PEP. A question is a sentence that cites one other PEP, without the
 * citation, and that PEP is its evidence. These sentences are removed from the entries.
 */
export function readPeps(repository) {
  const files = runGit(repository, ['ls-tree', '--name-only', 'HEAD', 'peps/']).match(/^peps\/pep-\d+\.rst$/gm);
  const keys = files.map((file) => path.basename(file, '.rst'));
  const questions = [];
  const entries = files.map((file, index) => {
    const paragraphs = runGit(repository, ['show', `HEAD:${file}`]).split(/\n\s*\n/);
    const sentences = paragraphs.flatMap((paragraph) => collapseSpace(paragraph).split(/(?<=[.?!]) (?=[A-Z:])/));
    const keptSentences = sentences.filter((sentence) => {
      const evidence = [...sentence.matchAll(PEP_CITATION)].map(([, number]) => `pep-${number.padStart(4, '0')}`);
      const citesOtherPep = evidence.length === 1 && evidence[0] !== keys[index] && keys.includes(evidence[0]);
      if (!citesOtherPep || !hasQuestionLength(sentence)) return true;
      questions.push({ question: sentence.replaceAll(PEP_CITATION, ''), evidence });
      return false;
    });
    return { key: keys[index], value: keptSentences.join('\n') };
  });
  return { entries, questions };
}

/**
 * A clone of pytest-dev/pytest: an entry for each recent commit, with its message and the files that it changed. A
 * question is a changelog fragment, which describes the fixed issue to users, and the commit that added it is its evidence.
 */
export function readCommits(repository) {
  const logArgs = ['log', '--no-merges', '--no-renames', '--name-status', '--format=%x00%H%x01%B%x01'];
  const commits = runGit(repository, [...logArgs, `-${COMMIT_COUNT}`])
    .split('\0')
    .slice(1)
    .reverse();
  const evidenceByQuestion = new Map();
  const entries = commits.map((commit) => {
    const [hash, message, changes] = commit.split('\x01');
    const key = hash.slice(0, 10);
    const fragments = changes.match(/(?<=^A\t)changelog\/\d.*/gm) ?? [];
    const files = changes.match(/(?<=^\w\t)(?!changelog\/).*/gm) ?? [];
    if (fragments.length === 1 && files.length > 0) {
      const question = collapseSpace(runGit(repository, ['show', `${hash}:${fragments[0]}`]));
      evidenceByQuestion.set(question, [...(evidenceByQuestion.get(question) ?? []), key]);
    }
    return { key, value: `${message}\n${files.join('\n')}` };
  });
  const questions = [...evidenceByQuestion].map(([question, evidence]) => ({ question, evidence }));
  return { entries, questions: questions.filter(({ question }) => hasQuestionLength(question)) };
}
