import { cpSync, mkdirSync } from 'node:fs';
import path from 'node:path';
import { cliPath } from './cli.ts';
import { getCachedDirectory, runQuietly } from './tool-cache.ts';

process.env.ORT_DISABLE_TELEMETRY = '1';

const CHAT_MODEL = 'HuggingFaceTB/SmolLM2-135M-Instruct';
const RERANK_MODEL = 'cross-encoder/ms-marco-MiniLM-L6-v2';

/** Returns the interpreter of a virtual environment with PyTorch, transformers and the ONNX exporter. */
export function getPythonPath() {
  const directory = getCachedDirectory('python', (directory) => {
    runQuietly('python3', ['-m', 'venv', directory]);
    runQuietly(path.join(directory, 'bin/pip'), ['install', '-q', 'torch==2.13.0', 'optimum-onnx[onnxruntime]==0.1.0']);
  });
  return path.join(directory, 'bin/python');
}

function downloadCheckpoint(id) {
  const script = `import sys, huggingface_hub
huggingface_hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], allow_patterns=['*.json', '*.txt', 'model.safetensors'])`;
  return getCachedDirectory(`${path.basename(id)}-checkpoint`, (directory) =>
    runQuietly(getPythonPath(), ['-c', script, id, directory]),
  );
}

function exportToOnnx(id, task) {
  const exporter = ['-m', 'optimum.commands.optimum_cli', 'export', 'onnx', '--task', task];
  return getCachedDirectory(`${path.basename(id)}-onnx`, (directory) =>
    runQuietly(getPythonPath(), [...exporter, '--model', downloadCheckpoint(id), directory]),
  );
}

/** Returns the directory of a very small chat model, as safetensors. */
export const getChatCheckpoint = () => downloadCheckpoint(CHAT_MODEL);

/** Returns the same model's ONNX export, a directory to pass as `--model`. */
export const getChatModelDirectory = () => exportToOnnx(CHAT_MODEL, 'text-generation-with-past');

/** Returns a reranker's directory for the `rerankModel` setting, since not every mirror has its ONNX build. */
export function getRerankModelDirectory() {
  const script = `import sys, onnxruntime.quantization as q
q.quantize_dynamic(sys.argv[1] + '/model.onnx', sys.argv[1] + '/model_quantized.onnx', per_channel=True, reduce_range=True)`;
  return getCachedDirectory('reranker-quantized', (directory) => {
    cpSync(exportToOnnx(RERANK_MODEL, 'text-classification'), directory, { recursive: true });
    runQuietly(getPythonPath(), ['-c', script, directory]);
  });
}

/** Copies the models that `roundhouse pull search` downloads into the data directory `home`. */
export function installSearchModels(home) {
  const pulled = getCachedDirectory('search-models', (directory) =>
    runQuietly(process.execPath, [cliPath, 'pull', 'search'], { env: { ...process.env, ROUNDHOUSE_HOME: directory } }),
  );
  cpSync(path.join(pulled, 'models'), path.join(home, 'models'), { recursive: true });
}

/** Returns the small chat model as a GGUF file for llama.cpp. */
export function getChatModelGguf() {
  const [interpreter, checkpoint] = [getPythonPath(), getChatCheckpoint()];
  const directory = getCachedDirectory('chat-model-gguf', (directory) => {
    mkdirSync(directory);
    runQuietly(interpreter, ['-m', 'pip', 'install', '-q', '--no-deps', '--target', directory, 'gguf==0.17.1']);
    const converter = path.join(import.meta.dirname, 'to_gguf.py');
    const env = { ...process.env, PYTHONPATH: directory };
    runQuietly(interpreter, [converter, checkpoint, path.join(directory, 'model.gguf')], { env });
  });
  return path.join(directory, 'model.gguf');
}
