/** Waits for the visible swarm page of `window` (from `startEditor`). After a reload, find it again. */
export async function findSwarmPage(window) {
  const frame = await window.waitForWebview('main.swarm');
  const getButton = (name, parent = frame) => parent.getByRole('button', { name, exact: true });
  return {
    frame,
    getButton,
    header: frame.locator('header'),
    review: frame.locator('.review'),
    getCard: (subtaskId) => frame.locator(`.subtask[aria-label="${subtaskId}"]`),
    waitForStatus: (status) => frame.locator(`main[data-status="${status}"]`).waitFor(),
  };
}

/** Closes every editor tab, runs the command Run Swarm for `task`, and returns its page. */
export async function planSwarm(window, task) {
  await window.runCommand('View: Close All Editors');
  await window.runCommand('Roundhouse: Run Swarm');
  await window.submitInput(task);
  await window.pickItem('In parallel');
  await window.page.locator('.tab', { hasText: `Swarm: ${task.slice(0, 20)}` }).waitFor();
  return findSwarmPage(window);
}
