// The pieces of a row, with a frame's deltas summed into absolute positions.

export class Pieces {
  /** @param {RowFrame} frame */
  constructor({ row, first, gaps, lengths, idle, counts, labels }) {
    this.row = row;
    this.lengths = lengths;
    this.idle = idle;
    this.counts = counts;
    this.labels = labels;
    this.size = gaps.length;
    this.starts = new Float64Array(this.size);
    this.ordinals = new Float64Array(this.size);
    for (let index = 0, end = 0, ordinal = first; index < this.size; index++) {
      this.starts[index] = end + gaps[index];
      this.ordinals[index] = ordinal;
      end = this.end(index);
      ordinal += counts[index];
    }
  }

  /** @param {number} index */
  end(index) {
    return this.starts[index] + this.lengths[index];
  }

  /**
   * @param {number} index
   * @returns {Spot}
   */
  spot(index) {
    return [this.row, this.ordinals[index], this.starts[index]];
  }

  /**
   * Binary search: the index of the first piece that passes the test, or else `size`.
   * @param {(index: number) => boolean} passes
   */
  first(passes) {
    let [low, high] = [0, this.size];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (passes(middle)) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}

/**
 * @param {Frame} frame
 * @param {Stretch} time
 * @param {number | null} resolution `null` if there is no finer frame to be had.
 * @returns {Held}
 */
export function hold({ rows, arrows }, time, resolution) {
  return { rows: new Map(rows.map((row) => [row.row, new Pieces(row)])), arrows, time, resolution };
}
