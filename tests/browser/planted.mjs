// A generated PyTorch trace with a known answer.

export const SCALE = "void (anonymous namespace)::scale<(anonymous namespace)::Half>(float*)";

/**
 * A PyTorch trace of 12 steps of 10 ms. In each, the GPU waits for the function `load_batch`.
 * @param {number} kernelUs
 * @param {string} [script] The file that its stacks name.
 */
export function plantedTrace(kernelUs, script = "train.py") {
  const host = { ph: "X", pid: 1, tid: 1 };
  const traceEvents = Array.from({ length: 12 }, (_, step) => {
    const ts = 1000 + step * 10_000;
    const launch = (/** @type {string} */ name, /** @type {number} */ index) => {
      const args = { correlation: 1 + 2 * step + index, device: 0, stream: 7 };
      const at = ts + 8000 + 1000 * index;
      return [
        { ...host, cat: "cuda_runtime", name: "cudaLaunchKernel", ts: at, dur: 5, args },
        { ph: "X", pid: 0, tid: 7, cat: "kernel", name, ts: at + 10, dur: kernelUs, args },
      ];
    };
    return [
      { ...host, cat: "user_annotation", name: `ProfilerStep#${step}`, ts, dur: 9999 },
      { ...host, cat: "python_function", name: `${script}(12): load_batch`, ts: ts + 1, dur: 7990 },
      { ...host, cat: "python_function", name: `${script}(20): forward`, ts: ts + 7995, dur: 1100 },
      ...["gemm", SCALE].flatMap(launch),
    ];
  }).flat();
  return JSON.stringify({
    schemaVersion: 1,
    deviceProperties: [{ id: 0, name: "NVIDIA H200" }],
    traceEvents,
  });
}
