! Two ranks exchange messages through the older and the newer bindings for Fortran.
subroutine with_integers(rank)
  use mpi
  implicit none
  integer, intent(in) :: rank
  integer :: values(7), request, error
  values = 0
  if (rank == 0) call MPI_Isend(values, 7, MPI_INTEGER, 1, 7, MPI_COMM_WORLD, request, error)
  if (rank == 1) call MPI_Irecv(values, 7, MPI_INTEGER, 0, 7, MPI_COMM_WORLD, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
end subroutine

program messages
  use mpi_f08
  implicit none
  interface
    subroutine with_integers(rank)
      integer, intent(in) :: rank
    end subroutine
  end interface
  integer :: rank
  double precision :: values(5)
  values = 0
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call with_integers(rank)
  call MPI_Allreduce(MPI_IN_PLACE, values, 5, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
  call MPI_Finalize()
end program
