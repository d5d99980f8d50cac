"""Prints the critical path that Holistic Trace Analysis finds in the one PyTorch trace of a folder.

It is a JSON object: the seconds that the analysis took, and the microseconds of each bound.
"""

import json
import logging
import os
import sys
import time

from hta.trace_analysis import TraceAnalysis  # type: ignore[import-not-found]


def main(folder: str) -> None:
    logging.disable(logging.CRITICAL)
    os.environ["CRITICAL_PATH_ADD_ZERO_WEIGHT_LAUNCH_EDGE"] = "1"
    start = time.perf_counter()
    analysis = TraceAnalysis(trace_dir=folder, include_last_profiler_step=True)
    graph, _ = analysis.critical_path_analysis(min(analysis.t.traces), "", None)
    bounds = graph.get_critical_path_breakdown().groupby("bound_by")["duration"].sum()
    print(json.dumps({"seconds": time.perf_counter() - start, "bounds": bounds.to_dict()}))


if __name__ == "__main__":
    main(sys.argv[1])
