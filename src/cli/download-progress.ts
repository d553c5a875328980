import { downloadModels, formatDownloadSummary, getTotalDownloadSize } from '../inference/download.ts';
import type { ModelManifest } from '../inference/model-store.ts';
import { formatByteSize } from '../util/text.ts';

/** Downloads models and reports progress on stderr: one redrawn line on a TTY, otherwise one line per 10%. */
export async function downloadWithProgress(manifests: ModelManifest[]): Promise<void> {
  const { stderr } = process;
  const totalBytes = getTotalDownloadSize(manifests);
  const stepPercent = stderr.isTTY ? 1 : 10;
  let reportedPercent = 0;
  function onProgress(downloadedBytes: number, percent: number): void {
    if (percent < 100 && percent < reportedPercent + stepPercent) return;
    reportedPercent = percent;
    const line = `${String(percent).padStart(3)}%  ${formatByteSize(downloadedBytes)} of ${formatByteSize(totalBytes)}`;
    stderr.write(stderr.isTTY ? `\r${line}\x1b[K` : `${line}\n`);
  }
  stderr.write(`Downloading ${formatDownloadSummary(manifests)}\n`);
  try {
    await downloadModels(manifests, { onProgress });
  } finally {
    if (stderr.isTTY && reportedPercent > 0) stderr.write('\n');
  }
}
