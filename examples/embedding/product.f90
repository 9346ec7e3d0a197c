! Learns to multiply from a grid of 5 by 5 pairs, and then multiplies a pair that is not on it.
program multiply
  use product_module
  implicit none
  type(product_model) :: model
  ! The graph's x is [batch, 2]. Here the order is the reverse, and each pair is a column.
  real :: x(2, 25), target(1, 25), loss, y(1, 1)
  integer :: a, b, step

  x = reshape([((a / 2.0, b / 2.0, b = -2, 2), a = -2, 2)], shape(x))
  target(1, :) = x(1, :) * x(2, :)

  call model%create()
  do step = 1, 1000
    call model%train_step(25, x, target, loss)
  end do
  call model%forward(1, reshape([0.3, -0.7], [2, 1]), y)
  print '(a, f9.6)', "0.3 * -0.7 is about ", y
  call model%destroy()
end program
