"""mbrs's chrF MBR, at its fastest setting, for each line of lists of candidates."""

import json
import sys

from peers import mbrs

metric = mbrs.metrics.MetricChrF(mbrs.metrics.MetricChrF.Config(fastchrf=True))
for line in sys.stdin:
    print(json.dumps([metric.expected_scores(block, block).tolist() for block in json.loads(line)]), flush=True)
