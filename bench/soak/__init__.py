"""Jobs under faults and uneven load on the virtual cluster: `python3 -m bench.soak`."""
