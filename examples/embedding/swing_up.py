"""Finds the gentlest torques that swing a pendulum upright, with IPOPT and exact second derivatives.

gradc compile pendulum.json --emit casadi -o pendulum.so
python3 swing_up.py ./pendulum.so
"""

import math
import sys

import casadi

STEPS = 40


def swing_up(step: casadi.Function) -> casadi.DM:
    problem = casadi.Opti()
    states, torques = problem.variable(2, STEPS + 1), problem.variable(1, STEPS)
    problem.minimize(casadi.sumsqr(torques))
    problem.subject_to(states[:, 1:] == step.map(STEPS)(states[:, :-1], torques))
    problem.subject_to(problem.bounded(-0.9, torques, 0.9))
    problem.subject_to(states[:, 0] == [0, 0])
    problem.subject_to(states[:, -1] == [math.pi, 0])
    problem.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})
    return problem.solve().value(torques)


if __name__ == "__main__":
    print(swing_up(casadi.external("pendulum", sys.argv[1])).round(2))
