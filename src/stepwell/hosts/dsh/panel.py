def panel_handlers(engine, pipe, sessions, sweeping):
    return {}
