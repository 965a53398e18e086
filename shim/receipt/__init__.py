"""`stoker report`: an application's event log, summed up."""
