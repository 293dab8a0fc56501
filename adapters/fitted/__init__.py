"""Any fitted Darts model as a function of flat, named inputs."""
