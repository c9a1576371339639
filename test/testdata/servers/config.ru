run ->(_env) { [200, {}, [File.read("input.fifo")]] }
