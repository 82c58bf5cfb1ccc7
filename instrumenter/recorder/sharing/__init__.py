"""Under --clock auto the timers give the totals, and samples share them out."""
