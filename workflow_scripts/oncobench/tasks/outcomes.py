"""Reading follow-up from a user's table."""

import numpy as np
import pandas as pd

from oncobench.storage.user_table import UserTable

OUTCOMES = {"died": 1, "dead": 1, "1": 1, "survived": 0, "alive": 0, "0": 0}
EVENTS = OUTCOMES | {"true": 1, "yes": 1, "false": 0, "no": 0, "censored": 0, "": float("nan")}
NO_FOLLOW_UP = "no follow-up recorded"


def read_follow_up(table: UserTable) -> tuple[pd.Series, pd.Series]:
    """The days, and whether they ended in the event."""
    time = table.numbers("time")
    table.refuse(time < 0, "time", "is negative")
    return time, table.choice("event", EVENTS).astype(float)


def last_day(time: np.ndarray, horizon: float) -> float:
    """Where time is counted in whole days, a patient who was followed to day 1,826 has reached 1,826.25."""
    return horizon if (time[time < horizon] % 1).any() else float(np.floor(horizon))


def label_at(time: pd.Series, event: pd.Series, horizon: float) -> pd.Series:
    """Whether the event came by the horizon, or NaN where that is not known."""
    horizon = last_day(time.to_numpy(), horizon)
    happened = (event == 1) & (time <= horizon)
    return happened.astype(float).where(happened | (time > horizon) | ((time == horizon) & (event == 0)))
