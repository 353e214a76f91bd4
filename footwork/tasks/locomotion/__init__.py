"""Walking."""

SUMMARIES = {
    "go2-walk": "A Unitree Go2 follows velocity commands on flat ground",
    "go2-rough": "A Go2 walks on stairs, slopes and rough ground",
    "go2-run": "A Go2 walks and runs, at up to 3 m/s",
    "go2-getup": "A Go2 gets up from any fall",
    "g1-walk": "A Unitree G1 (29 joints) follows velocity commands",
    "t1-walk": "A Booster T1 follows velocity commands",
    "walk": "Any --robot with feet follows velocity commands",
}
