/* As much of MPI as hanging.c uses. */
enum { MPI_COMM_WORLD, MPI_INT, MPI_SUM, MPI_STATUS_IGNORE };

int MPI_Init(int *argc, char ***argv);
int MPI_Finalize(void);
int MPI_Comm_rank(int communicator, int *rank);
int MPI_Comm_size(int communicator, int *size);
int MPI_Barrier(int communicator);
int MPI_Allreduce(const int *in, int *out, int count, int type, int operation, int communicator);
int MPI_Send(const int *data, int count, int type, int to, int tag, int communicator);
int MPI_Recv(int *data, int count, int type, int from, int tag, int communicator, int status);
