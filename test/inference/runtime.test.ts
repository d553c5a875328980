import { expect, test } from 'vitest';
import { getAllocatorOptions } from '../../src/inference/runtime.ts';

test("ONNX Runtime's arena and memory pattern are disabled under Electron only", () => {
  expect(getAllocatorOptions({ electron: '39.0.0' })).toEqual({ enableCpuMemArena: false, enableMemPattern: false });
  expect(getAllocatorOptions({ node: '22.19.0' })).toEqual({});
});
