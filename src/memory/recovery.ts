// Recovers the memory of a project that was moved or renamed. Data directories are keyed by a hash of the project's
// path, so after a move the store remains under the previous path.

import { existsSync, globSync, statSync } from 'node:fs';
import path from 'node:path';
import { selectAdvice } from '../util/advice.ts';
import { RoundhouseError } from '../util/errors.ts';
import { readTextIfExists } from '../util/files.ts';
import { getDataPath } from '../util/paths.ts';
import { GLOBAL_NAMESPACE, type ImportSummary } from './entry.ts';
import { ALL_IDS } from './entry-id.ts';
import { mergeEntries } from './import.ts';
import { recoverOperations } from './operations.ts';
import { iterateEntries } from './queries.ts';
import { type MemoryService, PROJECT_STORE_FILE_NAME } from './service.ts';
import { MemoryStore } from './store.ts';

interface ProjectStoreLocation {
  projectRoot: string;
  storeFile: string;
}

function listOtherProjectStores(memory: MemoryService): ProjectStoreLocation[] {
  const projectsDirectory = getDataPath('projects');
  return globSync(`*/${PROJECT_STORE_FILE_NAME}`, { cwd: projectsDirectory }).flatMap((relativePath) => {
    const storeFile = path.join(projectsDirectory, relativePath);
    const metadata = readTextIfExists(path.join(path.dirname(storeFile), 'project.json'));
    if (!metadata || storeFile === memory.projectStoreFile) return [];
    return { projectRoot: JSON.parse(metadata).root as string, storeFile };
  });
}

/** Returns the project roots that have a store but no longer exist or enclose this project, most recently written first. */
export const listRecoverableProjectRoots = (memory: MemoryService): string[] =>
  listOtherProjectStores(memory)
    .filter(({ projectRoot }) => !existsSync(projectRoot) || projectRoot === memory.project.enclosingProject?.root)
    .sort((a, b) => statSync(b.storeFile).mtimeMs - statSync(a.storeFile).mtimeMs)
    .map(({ projectRoot }) => projectRoot);

/** Copies the entries of the project at `previousRoot` into `memory`. The source is kept, in case it was the wrong one. */
export function recoverMemory(memory: MemoryService, previousRoot: string): ImportSummary {
  const source = listOtherProjectStores(memory).find(
    ({ projectRoot }) => path.relative(projectRoot, previousRoot) === '',
  );
  if (!source) {
    const advice = selectAdvice(' "roundhouse memory recover" lists the project directories that no longer exist.', '');
    const message = `No other memory store exists for ${previousRoot}.${advice}`;
    throw new RoundhouseError('not_found', message);
  }
  const store = new MemoryStore(source.storeFile);
  try {
    recoverOperations(memory.getStores(GLOBAL_NAMESPACE)[0], store);
    // The source may belong to another team, so its entries in team namespaces are uploaded only with consent.
    return mergeEntries(memory, iterateEntries(store, ALL_IDS), 'keep-newer', `recovery of ${previousRoot}`, true);
  } finally {
    store.close();
  }
}
