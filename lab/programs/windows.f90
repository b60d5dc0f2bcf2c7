! Makes a window on 4 MiB of new memory in each of 10 steps, and never frees one.
program windows
  use mpi
  implicit none
  integer :: step, rank, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do step = 1, 10
    call expose()
  end do
  if (rank == 0) print '(a)', 'all steps are done'
  call MPI_Finalize(error)
contains
  subroutine expose()
    integer(kind=MPI_ADDRESS_KIND), parameter :: bytes = 4 * 1024 * 1024
    character, pointer :: field(:)
    integer :: window
    allocate(field(bytes))
    call MPI_Win_create(field, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, window, error)
  end subroutine
end program
