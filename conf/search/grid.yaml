# Every run is trained in full.
trials: []
keep: []
