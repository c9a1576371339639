module hang

go 1.27
