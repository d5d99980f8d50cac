// The page's own types. Those of the answers are generated, in results.d.ts.

type Maybe<T> = T | null;
type Stretch = [from: number, to: number];

/** The server or the HTML file. A file returns `null` for data that it left out. */
interface Source {
  isStored: boolean;
  get<Route extends keyof Results>(
    route: Route,
    question?: Record<string, string | number>,
    /** Narrows the result. A file ignores this, and returns the whole result. */
    part?: Record<string, string | number>,
  ): Promise<Results[Route]>;
  /** The labels of every frame and slice that has been returned so far. */
  labels: Map<number, Label>;
  frame(rows: number[], time: Stretch, resolution: number): Promise<Held>;
  slice(row: number, ordinal: number): Promise<Maybe<Slice>>;
  search(
    rows: number[],
    text: string,
    filter: Filter,
    from: Spot,
    direction: "next" | "previous",
  ): Promise<Found & Partly>;
  totals(rows: number[], time: Stretch): Promise<RangeTotals & Partly>;
}

/** Set if an HTML file has merged some slices, and could not count them. */
type Partly = { is_partial?: boolean };
/** How many kernels the answer has left out. */
type Shortened = { more?: number };

interface Results {
  profile: Profile;
  kernels: KernelTable;
  "kernels/diagnosis": Diagnoses;
  diff: Diff;
  flames: Flames;
  roofline: Roofline & Shortened;
  metrics: Metrics & Shortened;
  /** One for each of the GPU's metrics. */
  "metrics/kernel": Maybe<Reading[]>;
  "metrics/baseline": Maybe<KernelMetrics>;
  isa: IsaContents;
  "isa/listing": Maybe<IsaListing>;
  "isa/waves": Maybe<WaveLanes>;
}

type View = (context: Context) => Promise<Node>;

interface Context {
  source: Source;
  profile: Profile;
  kernels: KernelTable;
  filter: Filter;
  /** Aborted when the view is left or drawn again. */
  signal: AbortSignal;
}

interface Filter {
  gpu: Maybe<string>;
  kernel: Maybe<string>;
  /** Whether `kernel` is one kernel's whole name. */
  isWhole: boolean;
  keepsGpu(key: string): boolean;
  keepsKernel(name: Maybe<string>): boolean;
}

/** A frame that is ready to draw, with the time range and resolution that were requested. */
interface Held {
  rows: Map<number, import("./timeline/pieces.js").Pieces>;
  arrows: Maybe<Arrow[]>;
  time: Stretch;
  resolution: Maybe<number>;
}

/** How the timeline treats one kind of lane. Each is a file in timeline/tracks. */
interface TrackKind {
  /** Whether its slices are the program's own, which a search finds and totals count. */
  isRecorded: boolean;
  /** A CSS colour, and whether text on it must be light. */
  colour(label: Label): [fill: string, isDeep: boolean];
  /** How much of the row's height a slice fills, if that shows a value. */
  level?(label: Label, lane: Lane): number;
  /** What it adds to the toolbar. */
  control?(context: Context): Node;
  /** Whether the settings hide `lane`. That is `own` itself, or any lane if `own` has an overlay. */
  hides?(lane: Lane, own: Lane, context: Context): boolean;
  /** Draws over all rows. It gets the pieces of its own first row, even if that is not visible. */
  overlay?(pen: CanvasRenderingContext2D, scene: Overlay): void;
}

interface Overlay {
  pieces: import("./timeline/pieces.js").Pieces;
  labels: Map<number, Label>;
  time: Stretch;
  width: number;
  /** The top of each visible row. */
  tops: Map<number, number>;
  lanes: import("./timeline/lanes.js").Lanes;
}
