for step in ["download", "pilot", *STEPS[:-1]]:

    rule:
        name:
            step
        input:
            plan.target(step),
