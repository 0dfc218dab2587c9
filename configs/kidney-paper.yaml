# Mota et al. 2024: the full table, under the authors' protocol and the strict one.
run: [mmist-ccrcc-published, mmist-ccrcc]
