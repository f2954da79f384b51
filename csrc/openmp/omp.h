/* The part of OpenMP's interface that we use, for the Clangs of macOS and Windows, which come without this header. */
#ifndef FASTMLP_OMP_H
#define FASTMLP_OMP_H

int omp_get_max_threads(void);
int omp_get_num_threads(void);
int omp_get_thread_num(void);

#endif
