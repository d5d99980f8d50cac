// The result of `analysis::metrics`, as the page reads it.

interface Results {
  metrics: { panels: Panel[]; gpus: GpuMetrics[]; findings: Finding[] };
  /** One for each of the GPU's metrics. */
  "metrics/kernel": Maybe<Reading[]>;
}

interface Panel {
  id: string;
  title: string;
  tables: { id: string; title: string }[];
}
interface GpuMetrics {
  gpu: string;
  vendor: Maybe<string>;
  dispatches: number;
  kernel_ns: Maybe<number>;
  metrics: Metric[];
  kernels: MetricsKernel[];
}
interface MetricsKernel {
  name: string;
  dispatches: number;
  total_ns: Maybe<number>;
  limit: { kind: string; metric: Maybe<string>; sentence: string };
}
interface Reading extends Record<"value" | "min" | "max" | "percent_of_peak", Maybe<number>> {
  id: string;
  samples?: number;
  impossible?: string;
}
interface Metric extends Reading {
  panel: string;
  table: string;
  name: string;
  unit: string;
  peak: Maybe<number>;
  peer_name: Maybe<string>;
  missing?: string;
  note?: string;
  channels?: { value: Maybe<number> }[];
}
